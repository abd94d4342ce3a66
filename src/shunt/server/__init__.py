"""The aiohttp app: model endpoints, hooks, the admin API, the dashboard and their guards."""
