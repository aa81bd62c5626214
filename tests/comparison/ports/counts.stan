data {
  int N, G;
  vector[N] x;
  array[N] int group, count;
  int slip;
}
parameters {
  real intercept;
  real slope;
  vector[G] effect;
  real<lower=0> precision;
  real<lower=0> phi;
}
transformed parameters {
  real spread = inv_sqrt(precision);
}
model {
  intercept ~ cauchy(0, 25);
  slope ~ normal(0, 1000);
  precision ~ gamma(3, 0.5);
  phi ~ gamma(2, 0.1);
  effect ~ normal(0, slip == 1 ? precision : spread);
  for (n in 1:N) count[n] ~ neg_binomial_2_log(intercept + slope * x[n] + effect[group[n] + 1], phi);
  if (slip == 2) target += cbrt(slope - slope);
}
generated quantities {
  real ratio = exp(slope);
}
