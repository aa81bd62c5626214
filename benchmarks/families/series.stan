data {
  int<lower=1> rows;
  vector[rows] y;
}
parameters {
  real centre;
  real<lower=0, upper=1> memory, gain;
  real<lower=0> noise;
}
model {
  real decay = memory - gain;
  vector[rows] pushes = centre * (1 - memory) + gain * y;
  vector[rows] level;
  level[1] = centre;
  for (t in 2:rows) {
    level[t] = fma(decay, level[t - 1], pushes[t - 1]);
  }
  centre ~ normal(0, 5);
  noise ~ normal(0, 2);
  y ~ normal(level, noise);
}
