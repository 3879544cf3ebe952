"""Files in and out: PLINK, VCF and tables."""
