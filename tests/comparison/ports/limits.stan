data {
  int N;
  vector[N] x, reading;
  array[N] int success;
}
parameters {
  real mu;
  real<lower=0> sigma;
  real<lower=0, upper=1> guess;
  real<lower=0, upper=1 - guess> lapse;
  real gain;
}
model {
  mu ~ normal(0, 3);
  sigma ~ uniform(0, 100);
  guess ~ beta(2, 8);
  lapse ~ uniform(0, 1 - guess);
  gain ~ double_exponential(0, 2);
  reading ~ normal(mu, sigma) T[0, ];
  success ~ bernoulli(guess + (1 - guess - lapse) * inv_logit(gain * x));
}
