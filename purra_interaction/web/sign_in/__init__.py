"""Who is at the other end of `purra serve`: tokens, OpenID Connect, and sessions."""
