% Five wheels, of which wheel 0 shows the units. From one reading to the next they rise by 0 to 20.
w(0..4).
started :- prev(wheel(0,_)).
1 { wheel(I,0..9) } 1 :- w(I), not started.

% Digit by digit, with a carry, so that a step stays small although there are 100,000 readings.
1 { add(0,0..20) } 1.
wheel(I,(D+A)\10) :- prev(wheel(I,D)), add(I,A).
add(I+1,(D+A)/10) :- prev(wheel(I,D)), add(I,A), w(I+1).

#show wheel/2.
