"""The MNIST chapter: does a CNN let go of features?"""
