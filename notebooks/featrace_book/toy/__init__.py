"""The toy chapter, in which two inputs decide the class."""
