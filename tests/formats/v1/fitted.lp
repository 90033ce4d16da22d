a:0.3.
b ; c :- a.
query(b).
query(-a).

% θ: how the stable models of a total choice share its probability.
#theta 0.2 : a, b.
#theta 0.8 : a, c.
