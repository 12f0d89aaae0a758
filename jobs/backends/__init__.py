"""The engines that run scans."""
