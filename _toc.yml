format: jb-book
root: notebooks/introduction
parts:
  - caption: What a model depends on
    chapters:
      - file: notebooks/method
      - file: notebooks/toy
      - file: notebooks/mnist
      - file: notebooks/isic
      - file: notebooks/trust
  - caption: Your own model
    chapters:
      - file: notebooks/shortcut
      - file: notebooks/discover
      - file: notebooks/snli
      - file: notebooks/adult
      - file: notebooks/planted
      - file: notebooks/isic-steering
      - file: book/how-to-steer
      - file: book/how-to-pytorch
      - file: book/how-to-frameworks
      - file: book/how-to-explore
      - file: book/how-to-regression
      - file: book/how-to-command-line
      - file: book/cluster
  - caption: What decides accuracy
    chapters:
      - file: notebooks/formula-data
      - file: notebooks/formula-search
      - file: notebooks/formula-held-out
      - file: notebooks/formula-predictor
      - file: notebooks/formula-hidden-layer
      - file: book/how-to-backbones
  - caption: Reference
    chapters:
      - file: book/comparison
      - file: book/tests
      - file: book/costs
      - file: book/discovery
      - file: book/speed
      - file: book/isic-data
      - file: book/formula-reference
      - file: book/running
      - file: book/api
      - file: book/architecture
      - file: book/glossary
      - file: book/bibliography
