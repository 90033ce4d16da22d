"""The steps of learning a circuit from a table. `circuit.learn` puts them together."""
