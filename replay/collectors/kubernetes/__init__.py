"""The collector for Kubernetes. `collector` is its loop; `pods` and what it uses do no I/O and read no clock."""
