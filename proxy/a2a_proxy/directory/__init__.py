"""Who is who and where: registries, DIDs, cards and token issuers."""
