"""Reading the arguments that the public calls share: features, labels, options and predictions."""
