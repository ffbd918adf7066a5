"""Readers, generators and featurisers: files and SMILES to `Data`."""
