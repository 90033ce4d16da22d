1 { pet(cat; bird; fish) } 1.
wings:? :- pet(bird).
wings:? :- not pet(bird).
indoors:?.
