format: jb-book
root: notebooks/introduction
parts:
  - caption: Start here
    chapters:
      - file: notebooks/sticker
      - file: notebooks/shortcut
      - file: notebooks/method
  - caption: Your own data
    chapters:
      - file: notebooks/discover
      - file: notebooks/snli
      - file: notebooks/adult
  - caption: Your own model
    chapters:
      - file: book/how-to-pytorch
      - file: book/how-to-frameworks
      - file: book/how-to-command-line
      - file: book/how-to-regression
      - file: book/how-to-steer
      - file: book/how-to-explore
      - file: book/how-to-backbones
  - caption: The two papers
    chapters:
      - file: notebooks/toy
      - file: notebooks/mnist
      - file: notebooks/isic
      - file: notebooks/isic-steering
      - file: notebooks/formula-search
      - file: notebooks/formula-held-out
      - file: book/comparison
  - caption: Reference
    chapters:
      - file: notebooks/trust
      - file: notebooks/planted
      - file: book/tests
      - file: book/costs
      - file: book/discovery
      - file: book/speed
      - file: book/isic-data
      - file: book/formula-reference
        sections:
          - file: notebooks/formula-data
          - file: notebooks/formula-predictor
          - file: notebooks/formula-hidden-layer
      - file: book/running
      - file: book/api
      - file: book/architecture
      - file: book/glossary
      - file: book/bibliography
