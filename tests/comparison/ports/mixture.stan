data {
  int N;
  vector[N] value;
  int slip;
}
parameters {
  simplex[3] weight;
  ordered[3] centre;
  real<lower=0> sigma;
}
transformed parameters {
  array[N] vector[3] joint;
  for (n in 1:N) for (k in 1:3) joint[n, k] = log(weight[k]) + normal_lpdf(value[n] | centre[k], sigma);
}
model {
  weight ~ dirichlet([2, 3, 4]');
  centre ~ normal(0, 5);
  sigma ~ lognormal(0, 1);
  for (n in 1:N) target += log_sum_exp(joint[n]);
}
generated quantities {
  array[N] int z;
  for (n in 1:N) z[n] = slip == 1 ? categorical_rng(weight) : categorical_rng(softmax(joint[n]));
}
