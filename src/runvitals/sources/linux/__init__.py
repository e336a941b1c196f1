"""Direct readers of /proc and cgroups. Each works under any filesystem root."""
