"""A refund agent for several tenants. README.md says what each file is for."""
