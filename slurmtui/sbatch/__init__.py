"""sbatch's language: its options, the directives in a script, and the submit line that accounting keeps."""
