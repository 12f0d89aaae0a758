"""The output formats of Mahout's clusterdump."""
