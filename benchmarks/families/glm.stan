data {
  int<lower=1> rows, columns;
  matrix[rows, columns] x;
  array[rows] int<lower=0, upper=1> y;
}
parameters {
  real intercept;
  vector[columns] slope;
}
model {
  intercept ~ normal(0, 5);
  slope ~ normal(0, 2.5);
  y ~ bernoulli_logit_glm(x, intercept, slope);
}
