0.5::c(0); 0.25::c(1); 0.25::c(2).
0.252475::bell.

% Fitted by sdk calibrate: rules 94904907f2ff9cb6, networks a154562972cf391e.
% Edit the rules, and not this file. Its text as written: aab0eadb64c09e07.
