"""The data sets and extractors of the book's meta-dataset."""

from featrace.accuracy.embeddings import Sampling

SAMPLING = Sampling(size=64, max_images=1800, seed=0)

DATASETS = (
    "cifar10",
    "eurosat",
    "mnist",
    "fashion-mnist",
    "gtsrb",
    "devanagari",
    "dtd",
    "fruits360",
    "grocery-store",
    "cifar100",
    "caltech101",
    "flowers102",
    "tiny-imagenet",
    "omniglot",
)

NETWORKS = (
    "timm:resnet18.a1_in1k@layer1",
    "timm:resnet18.a1_in1k@layer2",
    "timm:resnet18.a1_in1k@layer3",
    "timm:resnet18.a1_in1k",
    "timm:resnet50.a1_in1k@layer2",
    "timm:resnet50.a1_in1k@layer3",
    "timm:resnet50.a1_in1k",
    "transformers:facebook/dinov2-small@encoder.layer.1",
    "transformers:facebook/dinov2-small@encoder.layer.5",
    "transformers:facebook/dinov2-small",
    "transformers:google/vit-base-patch16-224@layers.1",
    "transformers:google/vit-base-patch16-224@layers.5",
    "transformers:google/vit-base-patch16-224",
    "untrained:torchvision:resnet18@layer2",
    "untrained:torchvision:resnet18",
    "untrained:torchvision:mobilenet_v2",
    "untrained:torchvision:mobilenet_v3_small",
    "untrained:torchvision:squeezenet1_1",
    "untrained:torchvision:densenet121@features.denseblock2",
    "untrained:torchvision:shufflenet_v2_x0_5",
    "untrained:torchvision:regnet_x_400mf",
    "untrained:timm:vit_tiny_patch16_224@blocks.3",
)

# The paper has networks only. These rows test whether a predictor carries over to other embeddings.
DESCRIPTORS = ("descriptor:pixels", "descriptor:hog", "descriptor:colors", "descriptor:lbp")

EXTRACTORS = NETWORKS + DESCRIPTORS
