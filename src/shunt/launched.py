"""The variables by which an agent's hooks find the `shunt run` that launched it."""

URL_VARIABLE = "SHUNT_LAUNCH_URL"
TOKEN_VARIABLE = "SHUNT_LAUNCH_TOKEN"
