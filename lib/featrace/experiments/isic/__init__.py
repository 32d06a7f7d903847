"""The ISIC experiment's recorded runs. None that ships holds an image's label, metadata or features."""
