1 { pet(cat; bird; fish) } 1.
wings:0.9 :- pet(bird).
wings:0.1 :- not pet(bird).
indoors:0.6.
