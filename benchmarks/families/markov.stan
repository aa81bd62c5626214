data {
  int<lower=1> rows;
  row_vector[rows] y;
}
parameters {
  ordered[2] centre;
  real<lower=0> noise;
  array[2] simplex[2] moves;
}
model {
  matrix[2, rows] emitted;
  for (state in 1:2) {
    moves[state] ~ dirichlet([2, 2]');
    emitted[state] = (-0.5 / square(noise)) * square(y - centre[state]);
  }
  centre ~ normal(0, 3);
  noise ~ std_normal();
  target += hmm_marginal(emitted, append_row(moves[1]', moves[2]'), [0.5, 0.5]') - rows * log(noise);
}
