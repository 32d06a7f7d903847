"""The code that only the book needs: a folder per chapter, and beside them what chapters share."""
