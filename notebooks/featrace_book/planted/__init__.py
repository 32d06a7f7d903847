"""The chapter that checks costs and steering against shortcuts planted in Fashion-MNIST."""
