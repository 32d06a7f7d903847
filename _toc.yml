format: jb-book
root: notebooks/introduction
parts:
  - caption: What a model depends on
    chapters:
      - file: notebooks/method
      - file: notebooks/toy
      - file: notebooks/mnist
      - file: notebooks/isic
  - caption: Your own model
    chapters:
      - file: notebooks/shortcut
      - file: book/how-to-pytorch
      - file: book/how-to-regression
      - file: book/how-to-command-line
  - caption: Reference
    chapters:
      - file: book/comparison
      - file: book/tests
      - file: book/isic-data
      - file: book/running
      - file: book/api
      - file: book/bibliography
