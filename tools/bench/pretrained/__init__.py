"""Pretrained models, used as people use them, under sot and under its peers."""
