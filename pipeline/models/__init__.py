"""Model families: what each must provide, the saved folder, and a package for each."""
