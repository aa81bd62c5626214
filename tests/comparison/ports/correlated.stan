data {
  int N;
  array[N] vector[3] rows;
}
parameters {
  cholesky_factor_corr[3] factor;
  vector<lower=0>[3] scale;
  sum_to_zero_vector[3] shift;
}
model {
  factor ~ lkj_corr_cholesky(2);
  scale ~ student_t(4, 0, 2);
  shift ~ normal(0, 3);
  rows ~ multi_normal_cholesky(shift, diag_pre_multiply(scale, factor));
}
generated quantities {
  matrix[3, 3] correlation = multiply_lower_tri_self_transpose(factor);
}
