data {
  int N, G;
  array[N] int group;
  vector[N] score;
}
parameters {
  real mu;
  real<lower=0> tau;
  vector[G] raw;
}
transformed parameters {
  vector[G] theta = mu + tau * raw;
}
model {
  mu ~ normal(0, 5);
  tau ~ lognormal(0, 0.5);
  raw ~ std_normal();
  for (n in 1:N) score[n] ~ normal(theta[group[n] + 1], 2);
}
