"""The paper's theory as tools: its bound, its condition and its coefficients."""
