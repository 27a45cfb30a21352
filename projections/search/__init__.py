"""The search index over the latest version of each entry. It is the only projection that copies text."""
