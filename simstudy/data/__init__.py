"""What flows between the parts: genotypes, pedigrees, data sets, predictions, and the keys and cache they share."""
