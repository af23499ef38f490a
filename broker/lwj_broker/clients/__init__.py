"""How clients reach a broker: its socket, their connections, and which versions it serves."""
