% A consistency checker: does what the CNN sees agree with nine attributes that come from outside?
% The attributes are those of COLEP (Kang et al., 2024).

% What each class is like.
has((bird; cat; deer; dog; frog; horse), animal).
has((airplane; automobile; ship; truck), transport).
has((airplane; automobile; truck), wheels).
has((airplane; bird), sky_or_land).
has(ship, water).
has((automobile; cat; deer; dog; frog; horse; truck), land_only).
has((cat; deer; dog; frog; horse), four_legs).
has(bird, two_legs).
has(ship, no_legs_or_wheels).
attribute(A) :- has(_, A).

% The CNN is sure of one class, or of none. The classes are equally common.
0.924183::sure.
0.1::sees(airplane); 0.1::sees(automobile); 0.1::sees(bird); 0.1::sees(cat); 0.1::sees(deer);
0.1::sees(dog); 0.1::sees(frog); 0.1::sees(horse); 0.1::sees(ship); 0.1::sees(truck) :- sure.

% An attribute nearly always holds if the class that is seen has it, and seldom otherwise.
expected(A) :- sees(C), has(C, A).
holds(A):0.970057 :- attribute(A), expected(A).
holds(A):0.014971 :- attribute(A), sure, not expected(A).

% With no class to go by, only the attributes' own rates are left.
holds(animal):0.825686 :- not sure.
holds(transport):0.174314 :- not sure.
holds(wheels):0.134757 :- not sure.
holds(sky_or_land):0.20596 :- not sure.
holds(water):0.039821 :- not sure.
holds(land_only):0.754483 :- not sure.
holds(four_legs):0.685918 :- not sure.
holds(two_legs):0.140032 :- not sure.
holds(no_legs_or_wheels):0.039821 :- not sure.

#show sees/1.
#show holds/1.
