"""Hugging Face's transformers: classifiers of images and of texts, and their folders."""
