data {
  int<lower=1> rows, columns;
  matrix[rows, columns] x;
  vector[rows] y;
}
parameters {
  real intercept;
  vector[columns] slope;
  real<lower=0> noise;
}
model {
  intercept ~ normal(0, 5);
  slope ~ normal(0, 2.5);
  noise ~ normal(0, 2);
  y ~ normal_id_glm(x, intercept, slope, noise);
}
