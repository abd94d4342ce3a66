"""Messages, Chat and Responses: reading them, adapting them to a model, and translating between them."""
