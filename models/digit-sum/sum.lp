% Each image shows exactly one digit. Before the network looks, all ten are equally likely.
image(left; right).
1 { digit(I, 0..9) } 1 :- image(I).

sum(A + B) :- digit(left, A), digit(right, B).

#show digit/2.
#show sum/1.
