"""A background process that keeps a framework imported and serves model steps, nothing else."""
