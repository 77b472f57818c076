"""Design-based estimation from a stratified random sample, shared by `estimate` and `classify --test`."""
