// Clinics' levels and treatments' contrasts. Readings under 0 go unrecorded, and those over `cap` are recorded as that.
data {
  int<lower=1> N, J, K;
  array[N] int<lower=1, upper=J> clinic;
  array[N] int<lower=1, upper=K> arm;
  vector<lower=0>[N] baseline;
  real cap;
  vector<upper=cap>[N] outcome;
}
parameters {
  real mu;
  real<lower=0> tau, spread, sigma;
  vector<offset=mu, multiplier=tau>[J] level;
  sum_to_zero_vector[K] contrast;
}
transformed parameters {
  vector[N] expected = level[clinic] + contrast[arm];
}
model {
  mu ~ normal(2, 3);
  tau ~ student_t(3, 0, 2) T[0, ];
  sigma ~ normal(1, 0.5) T[0, ];
  target += exponential_lpdf(spread | 1);
  level ~ normal(mu, tau);
  target += normal_lpdf(contrast | 0, spread) + log(spread);  // it has K - 1 degrees of freedom
  for (n in 1:N) {
    baseline[n] ~ normal(level[clinic[n]], sigma) T[0, ];
    if (outcome[n] < cap) outcome[n] ~ normal(expected[n], sigma);
    else target += normal_lccdf(cap | expected[n], sigma);
  }
}
generated quantities {
  real share = square(tau) / (square(tau) + square(sigma));
}
