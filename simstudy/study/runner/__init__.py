"""Running cells on dask. The driver alone decides what runs where, and alone writes."""
