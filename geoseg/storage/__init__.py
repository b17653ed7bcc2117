"""Where bytes are kept and how they travel: paths and URLs, HTTP, the cache, and atomic replacement."""
