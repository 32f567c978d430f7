"""From scored pages to the share of the crawl that is conversation."""
