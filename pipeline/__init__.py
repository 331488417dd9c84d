"""Reproduce the ablations of language-model papers. The public interface is `pipeline.api`."""
