"""A checked, labelled table in lazy blocks: what fitting, embedding and preparing start from."""
