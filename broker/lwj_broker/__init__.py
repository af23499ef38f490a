"""The broker: routes requests and events, and hosts the services of an instance."""
